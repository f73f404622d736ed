"""Checks of the labeling screen's layout, for any browser test that has the card on its page."""

from app_server import IMAGE

LAPTOP = (1366, 650, False)
PHONE = (390, 720, True)
_TOUCH_TARGET = 44
_FRAMES = "async () => { for (let i = 0; i < 4; i++) await new Promise(requestAnimationFrame); }"
# The visible elements, each with its box and whether a click in its middle would reach it.
_BOXES = """(selector) => [...document.querySelectorAll(selector)]
  .filter((node) => node.checkVisibility({ visibilityProperty: true }))
  .map((node) => {
    const box = node.getBoundingClientRect();
    const hit = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    return { ...box.toJSON(), name: node.lastChild?.textContent, reached: node.contains(hit) };
  })"""


def use_screen(page, width, height, touch):
    if not hasattr(page, "devtools"):  # Its emulation lasts as long as it does.
        page.devtools = page.context.new_cdp_session(page)
    page.devtools.send("Emulation.setTouchEmulationEnabled", {"enabled": touch})
    page.set_viewport_size({"width": width, "height": height})
    page.wait_for_function("touch => matchMedia('(pointer: coarse)').matches === touch", arg=touch)
    page.evaluate(_FRAMES)


def assert_fits(page, image_share=1):
    """The image and every answer are in view on both screens, and the page is left as on the laptop."""
    for width, height, touch in (PHONE, LAPTOP):
        use_screen(page, width, height, touch)
        [image] = page.evaluate(_BOXES, IMAGE)
        [column] = page.evaluate(_BOXES, ".fr-choices")
        answers = page.evaluate(_BOXES, ".fr-answers :is(button, input), .fr-duplicates button")
        assert {"Skip", "None of these classes", "Bad image", "Undo"} < {box["name"] for box in answers}
        for box in (image, *answers):
            assert 0 <= box["left"] < box["right"] <= width, box
            assert 0 <= box["top"] < box["bottom"] <= height, box
        assert [box for box in answers if not box["reached"]] == []
        assert image["width"] * image["height"] > image_share * column["width"] * column["height"]
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
        if touch:
            controls = page.evaluate(_BOXES, '[data-testid="stMain"] :is(button, input, select)')
            assert [box for box in controls if round(min(box["width"], box["height"])) < _TOUCH_TARGET] == []
