from sysprof.cli import main

main()
