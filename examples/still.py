"""Put a photo's subject on a new background.

python examples/still.py http://127.0.0.1:8000 samples/photo.jpg samples/mask.png samples/background.jpg out.jpg
"""

import sys

from mattestream.client import Client

url, photo, mask, background, output = sys.argv[1:]

with Client(url) as client:
    client.composite(photo, mask=mask, background=background, feather=1).save(output)
