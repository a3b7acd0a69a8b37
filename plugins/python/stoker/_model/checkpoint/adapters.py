"""peft renames the weights of the model that it adapts, but a pretrained file has the old names."""

import re
from typing import Any

from stoker._errors import BadInput

_ADDED_BY_PEFT = re.compile(
    r"base_model\.model\.|base_layer\.|original_module\.|modules_to_save\.\w+\."
)


def for_adapted(
    net: Any, own: list[str], stored: dict[str, Any]
) -> tuple[dict[str, Any], set[str]]:
    """Returns the stored weights under the module's names `own`, and the names of the new adapters,
    which keep their initial values."""
    configs = [
        config for each in net.modules() for config in vars(each).get("peft_config", {}).values()
    ]
    old_names = {name: _ADDED_BY_PEFT.sub("", name) for name in own if name not in stored}
    renamed = {name: stored[old] for name, old in old_names.items() if old in stored}
    if not configs or not renamed:
        return stored, set()
    for config in configs:
        is_plain = getattr(config, "init_lora_weights", None) in (True, "gaussian")
        if not is_plain or getattr(config, "use_dora", False):
            raise BadInput(
                "it can give a base model's weights only to plain LoRA, since other adapters may "
                "take their first values from the base; load the base with from_pretrained",
                "weights",
            )
    used = set(map(old_names.get, renamed))
    rest = {name: each for name, each in stored.items() if name not in used}
    return rest | renamed, {name for name in old_names if ".lora_" in name}
