"""keep_sources.py ARCHIVE DIRECTORY [FILE ...]

This keeps the source files that a script may import, before a job or a sweep's trials start it."""

import os
import sys

if __name__ == "__main__":
    from stoker._process import process
    from stoker._user_code.code_search import keep_importable_files
    from stoker._user_code.kept_code import KeptFiles

    _, archive, directory, *files = sys.argv
    os.chdir(directory)
    sys.path[:1] = [os.path.dirname(each) for each in files] or [directory]
    kept = process.singleton(KeptFiles)
    kept.open(os.open(archive, os.O_RDWR | os.O_APPEND))
    kept.imported.update(files)
    keep_importable_files()
