//! A web server on the loopback interface, whose responses each test defines.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use video_frame::Source;

#[derive(Clone)]
pub(crate) struct Request {
    /// The path, without its first slash and its query.
    pub(crate) name: String,
    headers: Vec<String>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.headers.iter().filter_map(|line| line.split_once(": "));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The file of this name in `folder`, or the range of it that was asked for.
    pub(crate) fn file(&self, folder: &Path, knows_ranges: bool) -> Response {
        let Ok(bytes) = fs::read(folder.join(&self.name)) else { return Response::status(404) };
        let range = self.header("range").filter(|_| knows_ranges);
        let Some((first, last)) = range.and_then(|range| range["bytes=".len()..].split_once('-'))
        else {
            return Response { body: bytes, ..Response::status(200) };
        };
        let (start, size) = (first.parse::<usize>().unwrap(), bytes.len());
        let end = size.min(last.parse::<usize>().unwrap() + 1);
        if start >= size {
            return Response::status(416);
        }
        Response { body: bytes[start..end].to_vec(), ..Response::status(206) }
            .with("Content-Range", &format!("bytes {start}-{}/{size}", end - 1))
    }
}

#[derive(Default)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: String,
    pub(crate) body: Vec<u8>,
    pub(crate) is_chunked: bool,
    /// Whether the connection closes after half of the body.
    pub(crate) breaks_off: bool,
}

impl Response {
    pub(crate) fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub(crate) fn with(mut self, header: &str, value: &str) -> Self {
        self.headers += &format!("{header}: {value}\r\n");
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let len = self.body.len();
        let sent = &self.body[..if self.breaks_off { len / 2 } else { len }];
        let (framing, end) = match self.is_chunked {
            true => (
                format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n", sent.len()),
                if self.breaks_off { "\r\n" } else { "\r\n0\r\n\r\n" },
            ),
            false => (format!("Content-Length: {len}\r\n\r\n"), ""),
        };
        let head = format!("HTTP/1.1 {} Status\r\n{}{framing}", self.status, self.headers);
        [head.as_bytes(), sent, end.as_bytes()].concat()
    }
}

/// A server, which runs until the test process ends.
#[derive(Clone)]
pub(crate) struct Server {
    address: String,
    connections: Arc<AtomicUsize>,
    /// The size of the body of each answer.
    log: Arc<Mutex<Vec<usize>>>,
}

impl Server {
    pub(crate) fn new(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = Self { address, connections: Arc::default(), log: Arc::default() };
        let (shared, answer) = (server.clone(), Arc::new(answer));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let (shared, answer) = (shared.clone(), answer.clone());
                thread::spawn(move || shared.talk(&client, &*answer));
            }
        });
        server
    }

    pub(crate) fn of_folder(folder: PathBuf, knows_ranges: bool) -> Self {
        Self::new(move |request| request.file(&folder, knows_ranges))
    }

    fn talk(
        &self,
        mut client: &TcpStream,
        answer: &dyn Fn(&Request) -> Response,
    ) -> io::Result<()> {
        let mut lines = BufReader::new(client).lines().map_while(Result::ok);
        while let Some(first) = lines.next() {
            let name = first.split([' ', '?']).nth(1).unwrap()[1..].to_owned();
            let headers = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let response = answer(&Request { name, headers });
            self.log.lock().unwrap().push(response.body.len());
            client.write_all(&response.bytes())?;
            if response.breaks_off {
                break;
            }
        }
        // A child that another test has forked may hold the socket open.
        client.shutdown(std::net::Shutdown::Both)
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }

    pub(crate) fn source(&self, name: &str) -> Source {
        Source::url(self.url(name))
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn requests(&self) -> usize {
        self.log.lock().unwrap().len()
    }

    pub(crate) fn bytes_sent(&self) -> usize {
        self.log.lock().unwrap().iter().sum()
    }
}
