//! Connects to an engine's TCP port, with TLS if there are certificates.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::Stream;

const CONNECT_LIMIT: Duration = Duration::from_secs(15);

pub struct Tcp {
    /// The host and the port.
    address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Tcp {
    /// `certificates` holds `ca.pem` and, if the engine asks who we are, `cert.pem` and `key.pem`.
    pub fn new(address: &str, certificates: Option<&Path>) -> io::Result<Self> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let tls = certificates.map(configure).transpose()?.map(|config| (TlsConnector::from(Arc::new(config)), name));
        Ok(Self { address: address.to_owned(), tls })
    }

    pub(super) async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let connect = async {
            let stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            io::Result::Ok(match &self.tls {
                Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?) as Box<dyn Stream>,
                None => Box::new(stream),
            })
        };
        tokio::time::timeout(CONNECT_LIMIT, connect).await.map_err(|_| io::Error::other("it did not answer in time"))?
    }
}

fn configure(folder: &Path) -> io::Result<ClientConfig> {
    let unreadable =
        |name: &str, error| io::Error::other(format!("cannot read {}: {error}", folder.join(name).display()));
    let chain = |name: &str| {
        let read = CertificateDer::pem_file_iter(folder.join(name)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        read.map_err(|error| unreadable(name, error))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(chain("ca.pem")?);
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_root_certificates(roots);
    if !folder.join("cert.pem").exists() {
        return Ok(builder.with_no_client_auth());
    }
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).map_err(|error| unreadable("key.pem", error))?;
    builder.with_client_auth_cert(chain("cert.pem")?, key).map_err(io::Error::other)
}
