//! A small HTTP/1.1 client that keeps many connections busy from one thread.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use crate::Result;

const CONNECTIONS: usize = 16;

pub struct Load {
    request: Vec<u8>,
    connections: Vec<BufReader<TcpStream>>,
}

impl Load {
    pub fn new(port: u16, body: &str) -> Result<Self> {
        let request = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n\
             authorization: Bearer mock\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        let connect = |_| {
            let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(Duration::from_secs(10)))?;
            Ok(BufReader::new(socket))
        };
        let connections = (0..CONNECTIONS).map(connect).collect::<Result<_>>()?;
        Ok(Self { request: request.into(), connections })
    }

    /// Sends the request once on each connection, and returns the last response's body.
    pub fn volley(&mut self) -> Result<String> {
        for connection in &mut self.connections {
            connection.get_mut().write_all(&self.request)?;
        }
        self.connections.iter_mut().try_fold(String::new(), |_, connection| response(connection))
    }

    /// Sends volleys for this long, and returns the number of requests.
    pub fn keep_up(&mut self, duration: Duration) -> Result<usize> {
        let (start, mut requests) = (Instant::now(), 0);
        while start.elapsed() < duration {
            self.volley()?;
            requests += CONNECTIONS;
        }
        Ok(requests)
    }
}

/// The body of a response. Any status but 200 is an error.
fn response(socket: &mut impl BufRead) -> Result<String> {
    let (status, mut length, mut body) = (line(socket)?, None, String::new());
    loop {
        match line(socket)?.to_ascii_lowercase().split_once(": ") {
            Some(("content-length", value)) => length = Some(value.parse()?),
            Some(_) => {}
            None => break,
        }
    }
    match length {
        Some(length) => drop(socket.take(length).read_to_string(&mut body)?),
        None => loop {
            let size = u64::from_str_radix(&line(socket)?, 16)?;
            socket.take(size).read_to_string(&mut body)?;
            line(socket)?;
            if size == 0 {
                break;
            }
        },
    }
    if status.contains(" 200 ") { Ok(body) } else { Err(format!("{status}: {body}").into()) }
}

fn line(socket: &mut impl BufRead) -> Result<String> {
    Ok(socket.lines().next().ok_or("the server hung up")??)
}
