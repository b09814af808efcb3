"""The public names for writing a dialect. See docs/dialects.md."""

from toolmend.repair.dialects.cursor import Place
from toolmend.repair.dialects.elements import Elements
from toolmend.repair.dialects.frame import Frame
from toolmend.repair.dialects.header import Header
from toolmend.repair.dialects.keywords import Keywords
from toolmend.repair.dialects.lines import Lines
from toolmend.repair.dialects.marks import Reasoning
from toolmend.repair.dialects.tags import Tags

__all__ = ["Elements", "Frame", "Header", "Keywords", "Lines", "Place", "Reasoning", "Tags"]
