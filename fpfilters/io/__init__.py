"""Reading and writing of image files and fingerprint interchange records."""

from fpfilters.io.errors import ImageFileError
from fpfilters.io.page import Page
from fpfilters.io.reading import SUFFIXES, Pages, imread, open_pages
from fpfilters.io.writing import encode_image, imwrite

__all__ = ["SUFFIXES", "ImageFileError", "Page", "Pages", "encode_image", "imread", "imwrite", "open_pages"]
