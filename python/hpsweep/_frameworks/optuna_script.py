"""Stands for the user's Optuna script in a process that a trial has spawned.

An ordinary import of the script would run its study there, on its real storage.
"""

import os
from pathlib import Path

from .optuna_storage import SCRIPT_VARIABLE, import_script

import_script(Path(os.environ[SCRIPT_VARIABLE]))  # It takes this module's place in sys.modules.
