"""This tells the user's own source files from those of installed packages."""

import os

from stoker._errors import PACKAGE


class InstalledFolders:
    def __init__(self) -> None:
        self._known = {os.path.dirname(os.__file__): True, os.path.dirname(PACKAGE): True}

    def add(self, folder: str) -> None:
        self._known.setdefault(folder, True)

    def __contains__(self, folder: str) -> bool:
        if folder not in self._known:
            parent, name = os.path.split(folder)
            is_site = name in ("site-packages", "dist-packages")
            self._known[folder] = is_site or (parent != folder and parent in self)
        return self._known[folder]

    def is_users(self, file: str) -> bool:
        """The file may be one that Python has made up, such as "<string>"."""
        return not file.startswith("<frozen") and os.path.dirname(file) not in self
