//! Converts a figure from SVG to PDF.

use svg2pdf::usvg::{Options, Tree};
use svg2pdf::{ConversionOptions, PageOptions};

use crate::domain::{Context, Error, Result};

pub struct Converter(Options<'static>);

impl Converter {
    /// Loads the figures' font, which is built in, and the machine's fonts for the scripts that it lacks.
    pub fn new() -> Self {
        let mut options = Options::default();
        options.fontdb_mut().load_font_data(dejavu::sans::regular().to_vec());
        options.fontdb_mut().load_system_fonts();
        Self(options)
    }

    /// Returns a PDF of the figure's size, with its fonts embedded.
    pub fn convert(&self, svg: &str) -> Result<Vec<u8>> {
        let tree = Tree::from_str(svg, &self.0).or_environment(|| "cannot read a figure")?;
        svg2pdf::to_pdf(&tree, ConversionOptions::default(), PageOptions { dpi: self.0.dpi })
            .map_err(|error| Error::environment(format!("cannot make a PDF: {error}")))
    }
}
