//! Opens a listening socket, in such a way that the address `[::]` works in both IPv4 and IPv6 clusters.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// The length of the TCP accept queue. The API server opens a connection for each concurrent admission request, and a
/// deploy of many applications causes hundreds.
const BACKLOG: u32 = 2048;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let (socket, address) = open(address, TcpSocket::new_v6)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns a socket, and the address to bind it to.
fn open(
    address: SocketAddr,
    new_v6: fn() -> io::Result<TcpSocket>,
) -> io::Result<(TcpSocket, SocketAddr)> {
    if address.is_ipv4() {
        return Ok((TcpSocket::new_v4()?, address));
    }
    match new_v6() {
        Ok(socket) => {
            // On some nodes, IPv6 sockets refuse IPv4 connections by default.
            socket2::SockRef::from(&socket).set_only_v6(false)?;
            Ok((socket, address))
        }
        // A kernel that was started without IPv6 cannot create IPv6 sockets, so listen on IPv4 instead.
        Err(_) if address.ip().is_unspecified() => Ok((
            TcpSocket::new_v4()?,
            (Ipv4Addr::UNSPECIFIED, address.port()).into(),
        )),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_ipv6_only_the_wildcard_address_falls_back_to_ipv4() {
        let opened = |address: &str| {
            let opened = open(address.parse().unwrap(), || {
                Err(io::ErrorKind::Unsupported.into())
            });
            opened
                .map(|(_, address)| address.to_string())
                .map_err(|error| error.kind())
        };
        assert_eq!(opened("[::]:8443"), Ok("0.0.0.0:8443".into()));
        assert_eq!(opened("[::1]:8443"), Err(io::ErrorKind::Unsupported));
    }
}
