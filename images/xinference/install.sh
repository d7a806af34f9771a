#!/bin/bash
mkdir -p "$APP_DIR/python"
cp -r xinference "$APP_DIR/python/"
# Upstream's setup script writes this file, and also builds the web UI, which is not needed.
if [ ! -f xinference/_version.py ]; then
    echo '__version__ = version = "0+own"' > "$APP_DIR/python/xinference/_version.py"
fi
