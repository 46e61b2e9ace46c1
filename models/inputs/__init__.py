"""From what users hold to checked parts. Input is checked here, once, and trusted after."""
