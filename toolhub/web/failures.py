"""Says what to do next when Django refuses a request before any page sees it. Its own answers say only a status."""

from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.http import url_has_allowed_host_and_scheme


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice: dict[type[Exception], str] = {
        DisallowedHost: "Toolhub is not served under this host name. An admin can set it in TOOLHUB_PUBLIC_URL.",
        RequestDataTooBig: f"A form may hold {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes of text. Send less.",
        TooManyFieldsSent: f"A form may have {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields. Use a manifest.",
        TooManyFilesSent: f"An upload may have {settings.DATA_UPLOAD_MAX_NUMBER_FILES:,} files. Send fewer at a time.",
    }
    return _failure(request, 400, advice.get(type(exception), "The request is malformed."))


def unconfirmed_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _failure(
        request,
        403,
        "Toolhub cannot tell that this form is its own, so nothing was changed. Go back, reload the page and try again."
        "\nIf that does not help, allow cookies, and check that TOOLHUB_PUBLIC_URL is the address in your browser.",
    )


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _failure(
        request, 404, "There is no such page. The admin is at /admin/, and AI apps connect to /t/TENANT/mcp."
    )


def server_error(request: HttpRequest) -> HttpResponse:
    return _failure(request, 500, "The request failed inside Toolhub. An admin can find the cause in the server's log.")


def failure_page(request: HttpRequest, status: int, text: str) -> str:
    """Return a page with the text and links that lead on. It needs no database."""
    came_from = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(came_from, request.headers.get("Host", ""))
    context = {"title": HTTPStatus(status).phrase.capitalize(), "text": text, "back": is_ours and came_from}
    return render_to_string("toolhub/failure.html", context)


def _failure(request: HttpRequest, status: int, text: str) -> HttpResponse:
    """A browser gets a page, and a program gets the text alone."""
    if request.get_preferred_type(["text/plain", "text/html"]) == "text/html":
        return HttpResponse(failure_page(request, status, text), status=status)
    return HttpResponse(f"{text}\n", status=status, content_type="text/plain; charset=utf-8")
