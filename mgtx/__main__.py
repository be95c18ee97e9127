from mgtx.cli import main

main()
