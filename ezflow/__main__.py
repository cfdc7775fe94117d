from ezflow.cli import main

main()
