"""What a run's Python processes are started with. multiprocessing may import it again."""

import os
import sys

if __name__ == "__main__":
    if os.path.dirname(__file__) not in sys.path:
        sys.path.insert(0, os.path.dirname(__file__))
    from stoker._launch import main

    sys.exit(main())
elif __name__ == "__mp_main__":
    from stoker._sources import install_in_spawned_process

    install_in_spawned_process()
