//! A web server on loopback, for the files of one folder.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;

/// Returns its URL. It runs until the tests end.
pub(crate) fn serve(folder: PathBuf, knows_ranges: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let folder = folder.clone();
            thread::spawn(move || answer(&client, &folder, knows_ranges));
        }
    });
    url
}

fn answer(mut client: &TcpStream, folder: &Path, knows_ranges: bool) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let name = request.first().and_then(|line| line.split(" /").nth(1)?.split([' ', '?']).next());
    let Ok(bytes) = fs::read(folder.join(name.unwrap_or_default())) else {
        return client.write_all(b"HTTP/1.1 404 Not Found\r\n\r\n");
    };
    let start_of =
        |line: &String| line.strip_prefix("Range: bytes=")?.split('-').next()?.parse().ok();
    let (start, len) = (request.iter().find_map(start_of).filter(|_| knows_ranges), bytes.len());
    let status = start.map_or("200 OK".into(), |start: usize| {
        format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{len}", len - 1)
    });
    let body = bytes.get(start.unwrap_or(0)..).unwrap_or_default();
    write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len())?;
    client.write_all(body)
}
