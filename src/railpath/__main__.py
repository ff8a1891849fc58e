from railpath.cli import main

main()
