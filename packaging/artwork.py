"""Draws the icon in each system's format. Qt writes only one size to a file, and they want several."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

_ICO_SIZES = (16, 24, 32, 48, 64, 256)
_ICNS_SIZES = {b"ic11": 32, b"ic12": 64, b"ic07": 128, b"ic08": 256, b"ic09": 512}
_SIDEBAR = (164, 314)  # of the Windows installer's first and last pages


def _drawn(drawing: Path, image: QImage, ground: str, place: QRectF) -> QImage:
    image.fill(QColor(ground))
    with QPainter(image) as painter:
        QSvgRenderer(str(drawing)).render(painter, place)
    return image


def _png(drawing: Path, size: int) -> bytes:
    image, buffer = QImage(size, size, QImage.Format.Format_ARGB32), QBuffer()
    _drawn(drawing, image, "transparent", QRectF(0, 0, size, size)).save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def _ico(drawing: Path) -> bytes:
    directory, images = struct.pack("<3H", 0, 1, len(_ICO_SIZES)), b""
    for size in _ICO_SIZES:
        image, offset = _png(drawing, size), 6 + 16 * len(_ICO_SIZES) + len(images)
        directory += struct.pack("<4B2H2I", size % 256, size % 256, 0, 0, 1, 32, len(image), offset)
        images += image
    return directory + images


def _icns(drawing: Path) -> bytes:
    def block(kind: bytes, body: bytes) -> bytes:
        return kind + struct.pack(">I", 8 + len(body)) + body

    return block(b"icns", b"".join(block(kind, _png(drawing, size)) for kind, size in _ICNS_SIZES.items()))


def write_icons(drawing: Path, folder: Path) -> None:
    (folder / "potluck.ico").write_bytes(_ico(drawing))
    (folder / "potluck.icns").write_bytes(_icns(drawing))
    sidebar = QImage(*_SIDEBAR, QImage.Format.Format_RGB32)
    _drawn(drawing, sidebar, "#e0662d", QRectF(2, 60, 160, 160)).save(str(folder / "sidebar.bmp"))
