"""HTTPS, proxies, and file objects in forked children and at the interpreter's exit."""

import functools
import http.server
import io
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import framestride as fs
import pytest
from clips import FRAMES, ffmpeg, numbers


def run(code, *arguments, **variables):
    command = [sys.executable, "-c", f"import sys, framestride as fs\n{code}", *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def count_frames(url, **variables):
    """In another process, because a process reads its roots and proxies once."""
    return run("print(len(fs.VideoDecoder(sys.argv[1])[:]))", url, **variables)


@pytest.fixture(scope="module")
def site(tmp_path_factory, clip):
    """A folder with a clip, a playlist, an authority, and its certificate for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("site")
    ffmpeg(f"-i {clip} -an -c copy", folder / "clip.mp4")
    ffmpeg(f"-i {clip} -an -c copy -hls_time 0.5 -hls_playlist_type vod", folder / "list.m3u8")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    for words in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        " -addext basicConstraints=CA:false -keyout key.pem -out cert.pem",
    ):
        subprocess.run(f"{request} {words}".split(), cwd=folder, capture_output=True, check=True)
    return folder


@pytest.fixture
def serve(site):
    servers = []

    def start(scheme):
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(site / "cert.pem", site / "key.pem")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"{scheme}://127.0.0.1:{server.server_port}/"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("name", ["clip.mp4", "list.m3u8"])
def test_https_needs_a_trusted_certificate_for_the_host(site, serve, name):
    url = serve("https") + name
    assert count_frames(url, SSL_CERT_FILE=site / "ca.pem").stdout == f"{FRAMES}\n"
    other_host = url.replace("127.0.0.1", "localhost")
    for refused in count_frames(url), count_frames(other_host, SSL_CERT_FILE=site / "ca.pem"):
        assert "OSError" in refused.stderr and "invalid peer certificate" in refused.stderr


def test_the_segments_of_a_plain_playlist_are_verified_too(site, serve):
    mixed = (site / "list.m3u8").read_text().replace("list1", serve("https") + "list1")
    (site / "mixed.m3u8").write_text(mixed)
    url = serve("http") + "mixed.m3u8"
    assert "invalid peer certificate" in count_frames(url).stderr
    assert count_frames(url, SSL_CERT_FILE=site / "ca.pem").stdout == f"{FRAMES}\n"


def test_loopback_is_never_reached_through_a_proxy(serve):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        variables = dict.fromkeys(["http_proxy", "https_proxy", "ALL_PROXY"], proxy)
        done = count_frames(serve("http") + "clip.mp4", no_proxy="", NO_PROXY="", **variables)
    assert done.stdout == f"{FRAMES}\n", done.stderr


def test_a_decoder_of_a_file_object_is_refused_in_a_forked_child(clip):
    code = """if 1:
        import os
        file = open(sys.argv[1], "rb", buffering=0)
        decoder = fs.VideoDecoder(file)
        expected = decoder[30].numpy()
        if os.fork() == 0:
            try:
                decoder[30]
            except OSError as error:
                print(error)
            # A new decoder works, and leaves alone the position that the parent shares.
            print((fs.VideoDecoder(file)[30].numpy() == expected).all(), flush=True)
            os._exit(0)
        os.wait()
        print(file.tell(), (decoder[30].numpy() == expected).all())
    """
    done = run(code, clip)
    refusal, in_child, in_parent = done.stdout.splitlines()
    assert "after a fork" in refusal and (in_child, in_parent) == ("True", "0 True")


def test_decoders_of_one_file_object_take_turns(clip):
    class Yielding(io.BytesIO):
        def read(self, size=-1, /):
            time.sleep(0.001)
            return super().read(min(size, 2000))

    file = Yielding(clip.read_bytes())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: numbers(fs.VideoDecoder(file)[::20]), range(4)))
    assert results == [[0, 20, 40]] * 4


@pytest.mark.parametrize("method", ["read", "seek", "__del__"])
def test_exit_while_a_daemon_thread_is_inside_a_file_object(clip, method):
    code = """if 1:
        import io, threading, time
        inside = threading.Event()
        def stay(*_, sleep=time.sleep):
            inside.set()
            while True:
                sleep(0.001)
        File = type("File", (io.BytesIO,), {sys.argv[2]: stay})
        data = open(sys.argv[1], "rb").read()
        threading.Thread(target=lambda: fs.VideoDecoder(File(data))[5], daemon=True).start()
        inside.wait()
        class Lingering:
            # This keeps the process alive while the thread asks for the GIL during shutdown.
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.lingering = Lingering()
    """
    done = run(code, clip, method)
    assert (done.returncode, done.stderr) == (0, "")


def test_exit_while_daemon_threads_decode_and_wait_for_a_server(clip):
    code = """if 1:
        import socket, threading, time
        silent = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        started = threading.Semaphore(0)
        def decode(source):
            while True:
                fs.VideoDecoder(source())[::7]
                started.release()
        for source in lambda: url, lambda: sys.argv[1], lambda: open(sys.argv[1], "rb"):
            threading.Thread(target=decode, args=(source,), daemon=True).start()
        connection = silent.accept()
        for _ in range(4):
            started.acquire()
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        sys.lingering = Lingering()
    """
    done = run(code, clip)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("method", ["__dlpack__", "__dlpack_device__"])
def test_exit_while_a_daemon_thread_is_inside_another_librarys_array(method):
    code = """if 1:
        import threading, time
        inside = threading.Event()
        def stay(*_, sleep=time.sleep, **options):
            inside.set()
            while True:
                sleep(0.001)
        Array = type("Array", (), {"__dlpack_device__": lambda _: (1, 0), sys.argv[1]: stay})
        threading.Thread(target=lambda: fs.sum(Array()), daemon=True).start()
        inside.wait()
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.lingering = Lingering()
    """
    done = run(code, method)
    assert done.returncode == 0, done.stderr
