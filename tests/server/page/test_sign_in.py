"""The read token."""

from playwright.sync_api import expect

from tests.support.api import Api, batch


def test_a_person_signs_in_is_told_of_a_wrong_token_and_signs_out(serve, visit):
    def enter(token):
        field.fill(token)
        field.press("Enter")

    api = serve(variables={"TBWATCH_READ_TOKEN": "s3cret", "TBWATCH_WRITE_TOKEN": "write"})
    Api(api.url, "write").ingest(batch([1], run="private"))
    tab = visit(api, refusals=True)
    form, field = tab.page.locator("#sign-in"), tab.page.get_by_label("Read token")
    error = form.get_by_role("alert")
    expect(field).to_be_focused()
    expect(form).not_to_contain_text("Bearer")
    expect(error).to_be_hidden()
    for token, cause in {"wrong": "That token is wrong", "write": "That is the write token"}.items():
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
