"""Media types and data URLs."""

import base64
import re
from typing import cast

from msgspec import Raw

from toolwire_codecs.requests.transcript import Media, MediaKind

# By file extension, which is also how Bedrock names a format.
IMAGE_TYPES = {"png": "image/png", "jpeg": "image/jpeg", "gif": "image/gif", "webp": "image/webp"}
AUDIO_TYPES = {"wav": "audio/wav", "mp3": "audio/mpeg"}
VIDEO_TYPES = {"mp4": "video/mp4", "mov": "video/quicktime", "webm": "video/webm"}
PDF = "application/pdf"
DOCUMENT_TYPES = {
    "pdf": PDF,
    "csv": "text/csv",
    "html": "text/html",
    "txt": "text/plain",
    "md": "text/markdown",
    "doc": "application/msword",
    "xls": "application/vnd.ms-excel",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
MEDIA_TYPES = IMAGE_TYPES | AUDIO_TYPES | VIDEO_TYPES | DOCUMENT_TYPES
EXTENSIONS = {media_type: extension for extension, media_type in MEDIA_TYPES.items()}

_UNSTATED = (None, "application/octet-stream")
_MAGIC = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-"),
}
_DATA_URL = re.compile(r"data:([^;,]+);base64,")


def kind_of(media_type: str) -> MediaKind:
    family = media_type.partition("/")[0]
    return cast(MediaKind, family) if family in ("image", "audio", "video") else "document"


def from_url(kind: MediaKind, url: str, origin: str, extra: Raw, name: str | None = None) -> Media:
    if header := _DATA_URL.match(url):
        return Media(kind, header[1], url[header.end() :], name=name, origin=origin, extra=extra)
    return Media(kind, url=url, name=name, origin=origin, extra=extra)


def as_url(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{media.data or ''}"


def on_the_web(url: str | None) -> bool:
    return url is not None and url.startswith(("https://", "http://"))


def is_common_image(media: Media) -> bool:
    if media.url is None:
        return media.media_type in IMAGE_TYPES.values()
    return media.kind == "image" and on_the_web(media.url)


def type_of(media: Media) -> str | None:
    """The stated media type, or the one that the URL's extension suggests."""
    extension = (media.url or "").partition("?")[0].rpartition(".")[2].lower()
    return media.media_type or MEDIA_TYPES.get("jpeg" if extension == "jpg" else extension)


def true_type(media: Media) -> str | None:
    """The type that the first bytes show, of what is said to be an image or a PDF, or untyped."""
    if media.kind != "image" and media.media_type not in (*_UNSTATED, PDF):
        return None
    try:
        head = base64.b64decode(standard_base64((media.data or "")[:16]))
    except ValueError:
        return None
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def standard_base64(data: str) -> str:
    """Gemini also takes the URL-safe alphabet, without padding. Nobody else does."""
    return data.replace("-", "+").replace("_", "/") + "=" * (-len(data) % 4)


def decoded_text(media: Media) -> str | None:
    """The content of a text file."""
    if media.data is None or not (media.media_type or "").startswith(("text/", "application/json")):
        return None
    try:
        return base64.b64decode(standard_base64(media.data)).decode()
    except ValueError:
        return None
