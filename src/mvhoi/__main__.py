from mvhoi.cli import main

main()
