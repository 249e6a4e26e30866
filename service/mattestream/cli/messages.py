"""Formats errors for the terminal."""


def format_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return escape_text(f"{error.filename}: {error.strerror}.")
    return escape_text(str(error))


def escape_text(text: str) -> str:
    """A file name may contain line breaks or terminal control codes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
