"""Where the `agentsam` command starts."""

import gc


def main() -> None:
    # Imports make many objects and no garbage, and what is left at the end goes with the process.
    gc.set_threshold(50_000, 2, 2)
    from agentsam.cli import main as command_line

    try:
        command_line.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
