from mvhoi.apps.cli import main

main()
