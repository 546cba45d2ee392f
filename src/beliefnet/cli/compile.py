"""`beliefnet compile`: fill the kernel cache ahead of time."""


def compile() -> None:
    """Compile every kernel now, so that no later run waits: for images and servers."""
    from beliefnet import precompiling

    precompiling.compile()
    print("Every kernel is compiled for this machine.")
