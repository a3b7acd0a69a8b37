import json
import shutil

import pytest

from harness import BUILD, LEARNING, SCRIPTED

WORKING = BUILD / "tests/working_plugins"
DEFECTIVE = BUILD / "tests/defective_plugins"
NO_PATH = {"STOKER_PLUGIN_PATH": ""}


def test_plugins_lists_and_describes(stoker):
    listed = [line.split()[:2] for line in stoker("plugins", env=NO_PATH).stdout.splitlines()]
    datasets = "audio csv idx image_folder npy python synthetic tar"
    transforms = "cast crop flip log_mel normalise python random_resized_crop resize transpose"
    assert listed == [
        *(["dataset", name] for name in datasets.split()),
        *(["hook", name] for name in ("early_stopping", "python")),
        *(["model", name] for name in ("mlp", "torch")),
        *(
            ["tracker", name]
            for name in (
                "clearml",
                "mlflow",
                "python",
                "run_mirror",
                "tensorboard",
                "wandb",
                "webhook",
            )
        ),
        *(["transform", name] for name in transforms.split()),
    ]
    assert "lr = 0.001" in stoker("plugins", "mlp").stdout


def test_the_current_folder_is_searched_only_when_named(stoker):
    for name in ("scripted_data.so", "scripted_model.so"):
        shutil.copy(WORKING / name, stoker.folder)
    for variable in ("", ":", "::/nowhere"):
        assert "no plugin" in stoker.refused(SCRIPTED, env={"STOKER_PLUGIN_PATH": variable})
    stoker.train(SCRIPTED, "plugin_path=.", env=NO_PATH)


def test_a_resume_finds_plugins_without_the_variable(stoker):
    stoker.train(SCRIPTED)
    assert "step 12" in stoker("resume", "run", "train.epochs=4", env=NO_PATH).stdout


def test_two_plugins_of_one_name_are_both_listed(stoker):
    shutil.copy(WORKING / "scripted_data.so", stoker.folder / "libscripted_data.so")
    message = stoker.refused(SCRIPTED, "plugin_path=.")
    assert str(WORKING / "scripted_data.so") in message
    assert str(stoker.folder / "libscripted_data.so") in message


@pytest.mark.parametrize(("typed", "meant"), [("librispeach", "librispeech"), ("mien", "mine")])
def test_a_misspelt_plugin_is_guessed_with_or_without_its_lib(stoker, typed, meant):
    for file in ("librispeech.so", "libmine.so"):
        stoker.write(file, "")
    message = stoker.refused(SCRIPTED, "plugin_path=.", f"data.train.plugin={typed}")
    assert f"did you mean '{meant}'?" in message


def test_a_users_plugin_comes_before_one_that_ships(stoker):
    shutil.copy(BUILD / "lib/stoker/plugins/synthetic.so", stoker.folder)
    summary = json.loads((stoker.train(LEARNING, "plugin_path=.").path / "run.json").read_text())
    assert summary["versions"]["plugins"]["synthetic"]["library"] == f"{stoker.folder}/synthetic.so"


def test_a_plugin_that_is_not_found_lists_every_folder_that_was_searched(stoker):
    message = stoker.refused(SCRIPTED, "plugin_path=['mine']", "model.plugin=unheard_of")
    assert "unheard_of.so is not in" in message
    for folder in (BUILD / "lib/stoker/plugins", WORKING):
        assert str(folder) in message
    assert f"{stoker.folder}/mine (which does not exist)" in message


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("wrong_abi", "built for plugin ABI 99"),
        ("crash_on_load", "killed by SIGSEGV"),
        ("crash_on_load", " crash (crash_on_load.so+0x"),
        ("patches_fork", "exports its own fork, and a plugin may not"),
        ("patches_fork", "use the hooks on_process_start"),
        ("missing_symbol", "undefined symbol: defined_nowhere"),
    ],
)
def test_a_defective_plugin_gets_a_plain_message(stoker, name, cause):
    overrides = [f"plugin_path={DEFECTIVE}", f"data.train.plugin={name}", "model.lrr=1"]
    message = stoker.refused(LEARNING, *overrides)
    assert f"{name}.so" in message
    assert cause in message
    assert "did you mean model.lr?" in message
    listing = stoker("plugins", "--path", DEFECTIVE)
    assert cause in listing.stderr
    assert "mlp" in listing.stdout


def test_a_library_that_is_no_plugin_says_so(stoker):
    shutil.copy(BUILD / "tests/file_faults.so", stoker.folder / "other.so")
    assert "not a Stoker plugin" in stoker.refused(LEARNING, "plugin_path=.", "model.plugin=other")


def test_a_plugin_in_c_with_an_older_table_works(stoker):
    overrides = ["data.train.plugin=c_counter", "data.train.scale=2", "data.valid=false"]
    model = ["model.hidden=[]", "model.dropout=0", "train.epochs=300"]
    losses = stoker.train(LEARNING, *overrides, *model).series("train/loss")
    assert losses[300] < losses[1] / 20


def test_a_cache_entry_is_built_once_for_all_processes(stoker):
    stoker.train(SCRIPTED, "data.workers=3", "data.train.builds=builds", "data.valid.builds=builds")
    assert stoker.lines("builds") == ["built"]
