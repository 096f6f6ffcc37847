"""Where the `agentsam` command starts."""

import gc


def main() -> None:
    gc.set_threshold(50_000, 2, 2)  # imports make many objects, and no garbage
    from agentsam.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
