"""The bytes of a WebSocket client, so that a load generator can encode them in advance."""

import json

from websockets.frames import Frame, Opcode

HANDSHAKE = (
    b"GET /v1/stream HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def serialize_message(message):
    if isinstance(message, dict):
        return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)
    return Frame(Opcode.BINARY, message).serialize(mask=True)
