"""Real servers on loopback."""

import socket
import subprocess
import time
from contextlib import contextmanager

from tests.oracles import tool

USER, PASSWORD = "builder", "s3cr3t-word"


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(port, *command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            assert server.poll() is None, command
            yield
        finally:
            server.terminate()


@contextmanager
def nginx(folder, locations=""):
    """Serves `folder/www`, also below `/private/` with a login. Gives its port.

    It listens on 127.0.0.2 too, which is another host to a client.
    """
    port = free_port()
    (folder / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors; events {{}}
        http {{
          {"".join(f"{each}_temp_path {folder}/temporary;" for each in temporary)}
          types {{ text/html html; }} default_type application/octet-stream;
          log_format own '$server_addr $request_method $uri $status $remote_user';
          server {{
            listen 127.0.0.1:{port}; listen 127.0.0.2:{port};
            root {folder}/www; access_log {folder}/log own;
            location /private/ {{
              alias {folder}/www/; auth_basic x; auth_basic_user_file {folder}/users;
            }}
            {locations}
          }}
        }}""")
    with serving(port, tool("nginx"), "-e", folder / "errors", "-c", folder / "nginx.conf"):
        yield port
