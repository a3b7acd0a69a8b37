"""This passes on the scalars, images and texts that a script writes to a SummaryWriter."""

import functools
import os
import sys
from typing import Any

from stoker._script.connection import Connection

WRITER_MODULES = ("torch.utils.tensorboard.writer", "tensorboardX.writer")


class SummaryForwarder:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._first_folders: dict[str, str] = {}
        self._keys: list[str] = []

    def attach_to(self, module_name: str) -> None:
        module = sys.modules[module_name]
        add_summary, add_scalars = module.FileWriter.add_summary, module.SummaryWriter.add_scalars

        @functools.wraps(add_summary)
        def forward(
            writer: Any, summary: Any, global_step: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            result = add_summary(writer, summary, global_step, *args, **kwargs)
            self._forward(writer.get_logdir(), summary, global_step)
            return result

        @functools.wraps(add_scalars)
        def name_by_key(
            writer: Any, main_tag: str, tag_scalar_dict: Any, *args: Any, **kwargs: Any
        ) -> Any:
            # Each key gets a writer of its own, in the order of the keys.
            self._keys = list(tag_scalar_dict)
            try:
                return add_scalars(writer, main_tag, tag_scalar_dict, *args, **kwargs)
            finally:
                self._keys = []

        module.FileWriter.add_summary, module.SummaryWriter.add_scalars = forward, name_by_key

    def _name_of(self, tag: str, folder: str) -> str:
        """TensorBoard tells two writers' curves of one tag apart by their folders."""
        if self._keys:
            return f"{tag}/{self._keys.pop(0)}"
        is_first = self._first_folders.setdefault(tag, folder) == folder
        return tag if is_first else f"{os.path.basename(os.path.normpath(folder))}/{tag}"

    def _forward(self, folder: str, summary: Any, global_step: Any) -> None:
        connection = self._connection
        connection.note_logging()
        if connection.rank != 0:
            return
        step = connection.status.step if global_step is None else max(int(global_step), 0)
        for value in summary.value:
            kind, plugin = value.WhichOneof("value"), value.metadata.plugin_data.plugin_name
            if kind == "simple_value":
                connection.scalar(self._name_of(value.tag, folder), value.simple_value, step)
            elif kind == "image":
                self._forward_image(self._name_of(value.tag, folder), value.image, step)
            elif plugin == "scalars":
                for number in (*value.tensor.float_val, *value.tensor.double_val):
                    connection.scalar(self._name_of(value.tag, folder), number, step)
            elif plugin == "text":
                name = self._name_of(value.tag.removesuffix("/text_summary"), folder)
                text = b"\n".join(value.tensor.string_val).decode(errors="replace")
                connection.send("text", step, name, text)

    def _forward_image(self, name: str, image: Any, step: int) -> None:
        content = image.encoded_image_string
        extension = ".gif" if content.startswith(b"GIF") else ".png"
        # The script has written its own copy, and must not fail for want of ours.
        try:
            path, whole = self._connection.new_artifact(name, extension, step)
            with open(whole, "wb") as file:
                file.write(content)
        except OSError as error:
            self._connection.send("log", "warning", f"the image {name} is not kept: {error}")
        else:
            self._connection.send("image", step, name, path, image.width, image.height)
