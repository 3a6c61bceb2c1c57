"""Secrets are blanked, and words that only look like them are not."""

import json

import pytest
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from tests.events.hparams.reading import of_file, of_log, text
from tests.support.events import record


def read(values):
    return of_file(json.dumps(values), "params.json")


def test_keys_that_name_a_secret():
    keys = """hub_token token HF_TOKEN push_to_hub_token neptune_api_token hf_token_2 api_key apiKey APIKey
        apikey WANDB_API_KEY wandb.key wandb/key x-api-key api_key_prod password PGPASSWORD db_pass db/pwd
        aws_secret_access_key aws_access_key_id private_key credentials/user secrets/a/b headers/Authorization
        client_secret slack_webhook_url connection_string use_auth_token hf_key azure_key db_pw mysql_pass jwt
        github_pat auth_header access_tokens token_hf""".split()  # noqa: SIM905
    assert read(dict.fromkeys(keys, "hunter2")) == dict.fromkeys(keys, "***")
    assert read({"password": 1234, "api_keys": ["a"], "my_key": "0123456789abcdef0123456789abcdef"}) == {
        "password": "***",
        "api_keys": "***",
        "my_key": "***",
    }
    variables = [{"name": "HF_TOKEN", "value": "hunter2"}, {"name": "RANK", "value": "0"}]
    assert list(read({"env": variables}).values()) == ["HF_TOKEN", "***", "RANK", "0"]


def test_keys_and_values_that_are_none():
    keys = """tokenizer tokenizer/name max_tokens pad_token_id eos_token bosToken mask_token num_tokens key
        first_stage_key num_key_value_heads token_type secretary author monkey keypoints passes secret_size
        key_dim api_key_file additional_special_tokens bypass first_pass lang_token
        pooling_token""".split()  # noqa: SIM905
    plain = dict.fromkeys(keys, "word") | {"hub_token": None, "use_auth_token": True, "max_token": 512}
    plain |= {"tool_token": "<|tool|>", "user_token": "[INST]", "api_tokens": 1000}
    texts = [
        "abfss://container@account.dfs.core.windows.net/data",
        "https://example.org/data?version=3&split=train",
        "s3://bucket/lr=0.1,max_tokens=5/a@b",
        "http://host:8080/a@b",
        "--tokenizer bert --max_tokens 5 --use_auth_token --lr 0.1",
        "{'eos_token': '</s>', 'hub_token': None, 'key_dim': 4}",
        "['token', 'lemma']",
    ]
    plain |= {str(n): each for n, each in enumerate(texts)}
    assert read(plain) == plain


@pytest.mark.parametrize(
    "expected",
    [
        "postgresql://***@host/db",
        "s3://***@bucket/x",
        "abfss://***@account.dfs.core.windows.net/data",
        "https://api.telegram.org/bot***/sendMessage",
        "https://h/a?X-Amz-Credential=***&X-Amz-Date=1&X-Amz-Signature=***",
        "https://h/a?sv=1&sig=***",
        "https://h/a?password=***&b=1",
        "train.py --hub_token *** --lr 0.1",
        "train.py --api-key=*** trainer.logger.api_key=*** lr=1",
        "HF_TOKEN=*** python train.py",
        "['--password', '***', '--lr', '1']",
        "['--token=***', 'x']",
        "Namespace(lr=1, api_key='***', b=2)",
        "Client(token=***)",
        "{'a': {'password': '***'}, 'b': 1}",
        '{"apiKey":"***","b":1}',
        r"""['{\"apiKey\": \"***\"}']""",
        "[('secret', '***'), ('b', 'c')]",
        "[{'name': 'HF_TOKEN', 'value': '***'}, 1]",
        "lr: 1\npassword: ***\nb: 2",
        "curl -H 'X-Api-Key: ***' host",
    ],
)
def test_a_secret_inside_text(expected):
    secret = "me:hun/ter2" if "s3:" in expected else "me:hunter2"
    assert read({"a": expected.replace("***", secret)}) == {"a": expected}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([1, {"db": {"password": 'it\'s "a", b'}}], "[1, {'db': {'password': '***'}}]"),
        ([1, {"credentials": {"a": ["}"], "b": "x"}, "c": 2}], "[1, {'credentials': ***, 'c': 2}]"),
        ("Authorization: Basic aHVudGVyMg==", "Authorization: ***"),
        ("Client(my_key='0123456789abcdef0123')", "Client(my_key='***')"),
        ("authorization: bearer hunter2", "authorization: ***"),
        ("my_key=01234567-89ab-cdef-0123-456789abcdef", "my_key=***"),
        ("https://discord.com/api/webhooks/1/hunter-2", "https://discord.com/api/webhooks/***"),
        (f"AKIA{'A' * 16} AIza{'a' * 35} eyJ{'a' * 17}.eyJa.b-c", "*** *** ***"),
        ("login hf_" + "a" * 34, "login ***"),
        ("x" * 7980 + " ftp://me:hunter2hunter2hunter2@h", "x" * 7980 + " ftp://***@h"),
    ],
    ids=range(10),
)
def test_a_secret_is_blanked_whole(value, expected):
    assert read({"a": value}) == {"a": expected}


def test_every_way_in_blanks():
    data = record(summary=hparams_pb({"api_key": "hunter2"})) + text("args", '{"api_key": "hunter2"}')
    configs, _ = of_log(data + text("config", "|a|b|\n|-|-|\n|api_key|hunter2|"))
    found = [*(config.values for config in configs), of_file("api_key: hunter2")]
    assert found == [{"api_key": "***"}] * 4
