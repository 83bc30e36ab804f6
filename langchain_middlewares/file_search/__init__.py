"""Tools that find files by name and by content, under one directory."""

from langchain_middlewares.file_search.middleware import FilesystemFileSearchMiddleware

__all__ = ["FilesystemFileSearchMiddleware"]
