"""Label's web application, closed to web pages, and with our errors as messages.

Label has no login and allows every origin, so any page open in the annotator's browser could read the images.
"""

from collections.abc import Awaitable, Callable

from fastapi import Request
from fastapi.responses import FileResponse, JSONResponse, Response
from monailabel.app import app
from monailabel.interfaces.utils.app import app_instance
from starlette.background import BackgroundTask
from starlette.middleware.trustedhost import TrustedHostMiddleware

from rcaf_monai.errors import InputError

CallNext = Callable[[Request], Awaitable[Response]]


@app.middleware("http")
async def refuse_other_sites(request: Request, call_next: CallNext) -> Response:
    """Browsers say which site a request comes from; viewers and scripts say nothing.

    Args:
        request: the HTTP request.
        call_next: the next handler.
    """
    own_origin = f"http://{request.headers.get('host')}"
    site = request.headers.get("sec-fetch-site", "none")
    if request.headers.get("origin", own_origin) != own_origin or site not in ("none", "same-origin"):
        return JSONResponse({"detail": "This server does not answer other sites' pages."}, 403)
    return await call_next(request)


@app.middleware("http")
async def refuse_missing_outputs(request: Request, call_next: CallNext) -> Response:
    """Label tells no task which output is requested, and crashes on an image that the task does not give.

    Args:
        request: the HTTP request.
        call_next: the next handler.
    """
    route, _, name = request.url.path.rpartition("/")
    if (
        route == "/infer"
        and request.query_params.get("output") == "image"
        and app_instance().is_exam_task(name)
    ):
        return await format_input_error(
            request, InputError(f"{name} gives no image.", "Ask for output=json.")
        )
    return await call_next(request)


@app.middleware("http")
async def refuse_bundled_ohif(request: Request, call_next: CallNext) -> Response:
    """Label's own OHIF needs a DICOMweb datastore, and opens only CT and MR.

    Args:
        request: the HTTP request.
        call_next: the next handler.
    """
    if request.url.path.startswith(("/ohif", "/static/ohif")):
        return JSONResponse({"detail": "Label's OHIF cannot show ultrasound. Use 3D Slicer or CVAT."}, 404)
    return await call_next(request)


@app.get("/exam/{image_id}")
async def get_exam_page(image_id: str) -> Response:
    """Return the page with a card for each nodule of an image's exam.

    Args:
        image_id: the id of an image of the exam.
    """
    path = app_instance().write_exam_page(image_id)
    return FileResponse(path, headers={"Cache-Control": "no-store"}, background=BackgroundTask(path.unlink))


@app.exception_handler(InputError)
async def format_input_error(request: Request, error: InputError) -> Response:
    """Return the cause and the fix where Label's clients look for them.

    Args:
        request: the HTTP request.
        error: what the task raised.
    """
    return JSONResponse({"detail": error.single_line}, 422)


# A page could otherwise point a name of its own at 127.0.0.1, and so pass for this origin.
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
