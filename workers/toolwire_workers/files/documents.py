"""Files that are read whole: tool definitions, catalogs, transcripts and settings."""

import codecs

from toolwire_workers.errors import UsageError
from toolwire_workers.files.encodings import DamagedFileError, as_text, read_chunks

MAX_DOCUMENT_BYTES = 256 * 1024 * 1024


def read_document(path: str) -> bytes:
    """A file's text as UTF-8, through gzip, UTF-16 or a byte order mark. Raises `UsageError`."""
    text = bytearray()
    try:
        for chunk in as_text(read_chunks(path)):
            text += chunk
            if len(text) > MAX_DOCUMENT_BYTES:
                raise UsageError(f"{path}: the file is over {MAX_DOCUMENT_BYTES:,} bytes")
        text.decode()
    except DamagedFileError as error:
        raise UsageError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        line = text.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: the text is not UTF-8; save the file as UTF-8") from None
    while text.startswith(codecs.BOM_UTF8):
        del text[:3]
    return bytes(text)
