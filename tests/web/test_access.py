"""By keyboard, on a phone, and with no internet. The `open_page` fixture fails any test that reaches another origin."""

from playwright.sync_api import expect

from tests.web.support import AMBER, BLUE, PHONE, create_upload

PHONE_WIDTH = 320


def move_focus(target, key="Tab"):
    for _ in range(30):
        target.page.keyboard.press(key)
        if target.evaluate("element => element.matches(':focus-visible')"):
            return
    raise AssertionError(f"{key} never reaches {target}")


def test_keyboard_navigation(tab, footage):
    press = tab.page.keyboard.press
    move_focus(tab.get_button("Start camera"))
    press("Enter")
    move_focus(tab.get_button("Amber"))
    press("Space")
    tab.wait_for_image(lambda image: footage.has_background(AMBER, image))

    move_focus(tab.get_radio("Color"), "Shift+Tab")
    press("ArrowRight")
    expect(tab.get_radio("Blur")).to_be_checked()
    move_focus(tab.page.get_by_role("slider", name="Strength"))
    move_focus(tab.page.get_by_label("API key", exact=True))

    move_focus(tab.get_button("Download"), "Shift+Tab")
    with tab.page.expect_download() as started:
        press("Enter")
    assert started.value.suggested_filename == "camera-mattestream.png"

    with tab.page.expect_file_chooser():
        move_focus(tab.get_button("Open photos or clips"), "Shift+Tab")
        press("Enter")


def test_no_overflow_on_narrow_phone(open_page, server, footage):
    tab = open_page(server.url, viewport={"width": PHONE_WIDTH, "height": 640}, is_mobile=True, has_touch=True)

    def find_overflowing_elements():
        return tab.page.locator("body *").evaluate_all(
            "(all, width) => all.filter((one) => one.getBoundingClientRect().right > width).map((one) => one.tagName)",
            PHONE_WIDTH,
        )

    tab.get_button("Start camera").tap()
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.page.get_by_text("Delay")).to_be_visible()
    assert tab.page.get_by_label("The result").bounding_box()["width"] > 0.8 * PHONE_WIDTH
    assert tab.get_button("Black").bounding_box()["width"] >= 32
    tab.page.on("filechooser", lambda chooser: None)
    for background in ("Color", "Blur", "Picture"):
        tab.get_radio(background).tap()
        assert find_overflowing_elements() == []

    expect(tab.page.get_by_text("Choose a picture")).to_be_visible()

    tab.pick_files(create_upload("long" * 40 + ".png", b"not an image"))
    expect(tab.notice).not_to_have_text("")
    assert find_overflowing_elements() == []


def test_result_and_errors_stay_in_view_on_phone(open_page, server, footage):
    tab = open_page(server.url, **PHONE)
    tab.start_camera()
    tab.wait_for_image()
    tab.get_button("Amber").tap()
    expect(tab.page.get_by_role("button", pressed=True)).to_have_accessible_name("Amber")
    tab.page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(tab.page.get_by_label("The result")).to_be_in_viewport(ratio=1)
    previous = tab.wait_for_image(lambda image: footage.has_background(AMBER, image))
    tab.wait_for_image(lambda image: (image != previous).any())

    tab.get_radio("Green screen").tap()
    expect(tab.notice).to_contain_text("No plain backdrop")
    expect(tab.notice).to_be_in_viewport(ratio=1)


def test_key_error_focuses_key_field_on_phone(open_page, server_with_key, photo):
    tab = open_page(server_with_key.url, **PHONE)
    tab.pick_files(photo)
    field = tab.page.get_by_label("API key", exact=True)
    expect(field).to_be_focused()
    for element in (field, tab.notice):
        expect(element).to_be_in_viewport(ratio=1)


def test_api_reference_renders(tab):
    tab.page.get_by_role("link", name="API reference").click()
    for path in ("/v1/composite", "/v1/videos"):
        expect(tab.page.locator(f".opblock-summary-path[data-path='{path}']")).to_be_visible()
    tab.page.wait_for_load_state("networkidle")  # so that a late request to another origin is seen
