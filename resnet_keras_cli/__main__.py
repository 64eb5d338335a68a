import sys

from resnet_keras_cli import main

sys.exit(main())
