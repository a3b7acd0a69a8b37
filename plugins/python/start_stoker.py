"""A run's Python processes start with this script. multiprocessing may import it again."""

import os
import sys

if __name__ == "__main__":
    if os.path.dirname(__file__) not in sys.path:
        sys.path.insert(0, os.path.dirname(__file__))
    from stoker._runtime.launch import main

    sys.exit(main())
elif __name__ == "__mp_main__":
    from stoker._user_code.kept_code import install_in_spawned_process

    install_in_spawned_process()
