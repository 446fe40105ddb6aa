from evenhand.cli.app import main

raise SystemExit(main())
