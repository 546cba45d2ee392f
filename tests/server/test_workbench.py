"""The page, in headless Chromium."""

from playwright.sync_api import expect


def test_evidence_by_mouse_keyboard_and_link(page, net):
    def state(name, label):
        return page.get_by_role("group", name=name, exact=True).get_by_title(label, exact=True)

    expect(state("Burglary", "yes")).to_contain_text("0.1%")
    state("JohnCalls", "yes").click()
    page.keyboard.type("/mary\n")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(state("Burglary", "yes")).to_contain_text("28.4%")
    expect(page.locator("#status")).to_contain_text("0.002084")

    page.get_by_role("button", name="Burglary", exact=True).first.click()
    expect(page.locator("#details")).to_contain_text("no: 71.6%; with no evidence, 99.9%")
    expect(page.locator("#details .link").first).to_have_text("Alarm")

    markup = net.states("<b>odd</b>")[0]
    state("<b>odd</b>", markup).click()
    expect(state("Burglary", "yes")).to_contain_text("34.4%")
    page.reload()
    expect(page.locator("#findings")).to_contain_text(f"<b>odd</b> = {markup}")
    state("Earthquake", "yes").click()
    expect(page.get_by_role("alert")).to_contain_text("probability zero")
    expect(state("Burglary", "yes")).to_contain_text("34.4%")
    assert page.locator("img").count() == 0

    page.get_by_role("button", name="Clear all").click()
    expect(state("<b>odd</b>", "2.0")).to_contain_text("50.1%")
