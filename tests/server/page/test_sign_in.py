"""The read token."""

from playwright.sync_api import expect

from tests.support.api import Api, batch
from tests.support.teams import save_tokens, team


def test_a_person_signs_in_is_told_of_a_wrong_token_and_signs_out(serve, visit, tmp_path):
    def enter(token):
        field.fill(token)
        field.press("Enter")

    teams = team("red", token="s3cret", sources="logs"), team("blue", token="blue", can="write")
    tokens = save_tokens(tmp_path / "tokens.toml", *teams)
    api = serve("--tokens", tokens, variables={"TBWATCH_WRITE_TOKEN": "write"})
    Api(api.url, "write").ingest(batch([1], run="private"), batch([1], source="blue/logs"))
    tab = visit(api, refusals=True)
    form, field = tab.page.locator("#sign-in"), tab.page.get_by_label("Read token")
    error = form.get_by_role("alert")
    expect(field).to_be_focused()
    expect(form).not_to_contain_text("Bearer")
    expect(error).to_be_hidden()
    for token, cause in {"write": "only writes", "wrong": "is wrong", "blue": "only writes"}.items():
        enter(token)
        expect(error).to_contain_text(cause)
        expect(field).to_have_attribute("aria-invalid", "true")
    expect(error).not_to_have_css("color", form.locator("p").first.evaluate("p => getComputedStyle(p).color"))

    enter("s3cret")
    tab.chart().until_ink()
    tab.page.reload()
    assert len(tab.chart().download()[1]) == 1
    assert "s3cret" not in " ".join([tab.page.url, *tab.requests])

    tab.control("Sign out", "button").click()
    expect(field).to_be_visible()
    expect(error).to_be_hidden()
    assert "private" not in tab.page.url + tab.page.content()
    assert tab.page.evaluate("localStorage.length + sessionStorage.length") == 0
