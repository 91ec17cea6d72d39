"""The real OHIF viewer in headless Chromium, on Orthanc's DICOMweb service."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.apps.orthanc import ORTHANC_URL

DISTRIBUTION = Path(__file__).parents[2] / ".ohif_cache/package/dist"
VIEWPORT = '[data-cy="viewport-pane"]'
POLLING_INTERVAL_MS = 200
CONFIG = {
    "extensions": [],
    "modes": [],
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
            },
        }
    ],
}
"""Replaces the distributed `app-config.js`, which names a public server."""
CHROMIUM_ARGUMENTS = [
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
GET_VIEWPORT = """() => {
    const {cornerstoneViewportService, viewportGridService} = window.services;
    return cornerstoneViewportService.getCornerstoneViewport(viewportGridService.getActiveViewportId());
}"""
GET_IMAGE = f"""() => {{
    const viewport = ({GET_VIEWPORT})();
    return viewport?.viewportStatus === "rendered" ? viewport.getCornerstoneImage()?.imageId : undefined;
}}"""
"""The WADO-RS address of the frame on screen."""
FIND_DISPLAY_SET = """description => {
    const found = window.services.displaySetService.getActiveDisplaySets()
        .find(displaySet => displaySet.SeriesDescription === description);
    return {uid: found.displaySetInstanceUID, modality: found.Modality,
            hasContours: !!found.isImagingMeasurementReport};
}"""
LOAD_DISPLAY_SET = "uid => window.services.displaySetService.getDisplaySetByUID(uid).load?.()"
GET_VISIBLE_LINES = """pane => [...pane.querySelectorAll("tspan, div.mb-2:has(> span)")]
    .filter(line => line.getBoundingClientRect().bottom <= pane.getBoundingClientRect().bottom)
    .map(line => line.textContent)"""
"""The annotations' labels and the report's items that are on screen without scrolling."""
GET_CONTOURS = f"""pane => [...pane.querySelectorAll("svg.svg-layer polyline")].map(line => {{
    const viewport = ({GET_VIEWPORT})();
    const {{imageData}} = viewport.getImageData();
    return [...line.points].map(({{x, y}}) => [...imageData.worldToIndex(viewport.canvasToWorld([x, y]))]);
}})"""
"""Each drawn contour as (column, row, 0) indices of the image on screen."""
GET_IMAGE_BOX = f"""() => {{
    const viewport = ({GET_VIEWPORT})();
    if (!viewport) return null;
    const {{imageData, dimensions: [columns, rows]}} = viewport.getImageData();
    const {{left, top}} = viewport.element.getBoundingClientRect();
    return [[-0.5, -0.5, 0], [columns - 0.5, rows - 0.5, 0]]
        .map(corner => viewport.worldToCanvas(imageData.indexToWorld(corner)))
        .flatMap(([x, y]) => [left + x, top + y]);
}}"""
"""The left, top, right and bottom of the image in the window."""


def route_request(route):
    """Serve OHIF's files under Orthanc's origin, and block every other origin."""
    path = urlsplit(route.request.url).path
    if not route.request.url.startswith(f"{ORTHANC_URL}/"):
        route.abort()
    elif path.startswith("/dicom-web/"):
        route.continue_()
    elif path == "/app-config.js":
        route.fulfill(body=f"window.config = {json.dumps(CONFIG)};", content_type="text/javascript")
    else:
        file = DISTRIBUTION / path.lstrip("/")
        route.fulfill(path=file if file.is_file() else DISTRIBUTION / "index.html")


@contextmanager
def open_browser():
    """Yield a page that can reach only Orthanc."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
        )
        context = browser.new_context(viewport={"width": 1280, "height": 900}, service_workers="block")
        context.set_default_timeout(180_000)
        context.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        context.route("**/*", route_request)
        yield context.new_page()
        browser.close()


def open_study(page, study_uid):
    page.goto(f"{ORTHANC_URL}/viewer?StudyInstanceUIDs={study_uid}")
    page.wait_for_selector(f"{VIEWPORT} canvas")
    page.wait_for_function(GET_IMAGE, polling=POLLING_INTERVAL_MS)


def wait_for_contour(page):
    """OHIF can draw the frame before it has registered the report's annotations. Space redraws it."""
    for _ in range(60):
        if page.locator(f"{VIEWPORT} svg.svg-layer polyline").count():
            return
        page.keyboard.press("Space")
        page.wait_for_timeout(1000)
    raise TimeoutError("OHIF drew no contour")


def observe_series(page, description, screenshot_path):
    """Double-click a series, save a screenshot, and return what its viewport shows."""
    display_set = page.evaluate(FIND_DISPLAY_SET, description)
    previous_image = page.evaluate(GET_IMAGE)
    page.dblclick(f'[id="thumbnail-{display_set["uid"]}"]')
    if display_set["modality"] == "SR" and not display_set["hasContours"]:
        page.wait_for_selector(f"{VIEWPORT} >> text=Tracking Identifier", state="attached")
    else:
        is_new_image = f"id => ![id, undefined].includes(({GET_IMAGE})())"
        page.wait_for_function(is_new_image, arg=previous_image, polling=POLLING_INTERVAL_MS)
    if display_set["hasContours"]:
        wait_for_contour(page)
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    page.screenshot(path=screenshot_path)
    page.evaluate(LOAD_DISPLAY_SET, display_set["uid"])  # OHIF swallows the errors of its own call
    return {
        "image": page.evaluate(GET_IMAGE),
        "box": page.evaluate(GET_IMAGE_BOX),
        "lines": page.eval_on_selector(VIEWPORT, GET_VISIBLE_LINES),
        "contours": page.eval_on_selector(VIEWPORT, GET_CONTOURS),
    }
