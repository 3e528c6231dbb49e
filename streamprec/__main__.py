from streamprec.cli import main

raise SystemExit(main())
