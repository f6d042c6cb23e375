"""Ends TLS on a loopback port, which it prints, and forwards to another. It answers CONNECT too."""

import select
import socket
import socketserver
import ssl
import sys

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"C":
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += self.request.recv(1) or sys.exit()
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        outer = context.wrap_socket(self.request, server_side=True)
        with outer, socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as inner:
            while True:
                for ready in select.select([outer, inner], [], [])[0]:
                    data = ready.recv(1 << 16)
                    if not data:
                        return
                    (inner if ready is outer else outer).sendall(data)


with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_address[1], flush=True)
    server.serve_forever()
