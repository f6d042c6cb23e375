//! Lays out a table's texts in columns that fit a terminal.

use unicode_width::UnicodeWidthStr;

use super::names::shorten;

const GAP: usize = 2;
/// The width below which a name is never cut.
const MIN_WIDTH: usize = 21;

/// The columns of one block, each with its index and its width.
pub type Block = Vec<(usize, usize)>;

/// Divides columns of these `widths` into blocks that each fit `room`, and that each begin with the first `keys`.
///
/// Only the keys, which are names, and a column that would not fit even alone are narrowed. A number or a remark on a
/// failure is thus moved to the next block, and not cut.
pub fn blocks(widths: &[usize], keys: usize, room: usize) -> Vec<Block> {
    let used = |block: &[(usize, usize)]| block.iter().map(|(_, width)| width + GAP).sum::<usize>();
    let mut columns: Block = widths.iter().copied().enumerate().collect();
    if used(&columns) <= room.saturating_add(GAP) {
        return vec![columns];
    }
    let rest = columns.split_off(keys.min(widths.len()));
    let room_of_keys = (room + GAP).saturating_sub(used(&rest)).max(room * 3 / 5);
    while used(&columns) > room_of_keys {
        let Some((_, widest)) = columns.iter_mut().max_by_key(|it| it.1).filter(|it| it.1 > MIN_WIDTH) else { break };
        *widest -= 1;
    }
    let mut blocks = vec![columns.clone()];
    for (index, width) in rest {
        let column = (index, width.min(room.saturating_sub(used(&columns)).max(MIN_WIDTH)));
        match blocks.last_mut() {
            Some(block) if block.len() == columns.len() || used(block) + column.1 <= room => block.push(column),
            _ => blocks.push([&columns[..], &[column]].concat()),
        }
    }
    blocks
}

/// Writes the cells of one row that belong to `block`.
pub fn line(cells: &[String], block: &Block) -> String {
    let padded = block.iter().map(|&(index, width)| {
        let cuts = (0..width).rev().map(|characters| shorten(&cells[index], characters));
        let mut forms = [cells[index].clone()].into_iter().chain(cuts);
        let cell = forms.find(|form| form.width() <= width).unwrap_or_else(|| shorten(&cells[index], 0));
        format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + GAP))
    });
    format!("{}\n", padded.collect::<String>().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_that_do_not_fit_go_on_below_with_the_key() {
        assert_eq!(blocks(&[10, 30, 36], 1, 80), [vec![(0, 10), (1, 30), (2, 36)]]);
        assert_eq!(blocks(&[10, 30, 37], 1, 80), [vec![(0, 10), (1, 30)], vec![(0, 10), (2, 37)]]);
        assert_eq!(blocks(&[900, 8], 1, 80), [vec![(0, 70), (1, 8)]]);
        assert_eq!(blocks(&[8, 900], 1, 80), [vec![(0, 8), (1, 70)]]);
    }

    #[test]
    fn a_cut_cell_keeps_both_its_ends() {
        let cell = format!("start {} the end of the name #2", "模型".repeat(100));
        let line = line(&[cell, "1".into()], &vec![(0, 40), (1, 1)]);
        assert!(line.starts_with("start 模") && line.contains("name #2") && line.trim_end().width() == 43, "{line}");
    }
}
