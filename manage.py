#!/usr/bin/env python
from ezflow.cli import main

if __name__ == "__main__":
    main()
