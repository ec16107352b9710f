//! The records' vectors. They are an index: only live records have one, and any can be made again.

use rusqlite::Result;
use waystation_protocol::{config::ModelName, ids::Nonce};
use waystation_sqlite::sql::Sql;

use super::{Db, Entry, Stored};
use crate::ids::{Place, Seq, VectorNumber};

const WITHOUT_VECTOR: &str = "NOT has_vector AND status IN ('active', 'closed')";

impl Db {
    /// Drops the vectors if a model with another fingerprint has made them.
    pub fn adopt_model(&self, name: &ModelName, fingerprint: Nonce) -> Result<()> {
        if !self
            .value("SELECT EXISTS (SELECT 1 FROM model WHERE fingerprint = ?)", [fingerprint])?
        {
            self.drop_vectors()?;
            self.execute("INSERT INTO model VALUES (?, ?)", (&name.0, fingerprint))?;
        }
        self.execute("UPDATE model SET name = ?1 WHERE name != ?1", [&name.0])?;
        Ok(())
    }

    pub fn drop_vectors(&self) -> Result<()> {
        self.execute("DELETE FROM model", ())?;
        self.execute("DELETE FROM vector", ())?;
        self.execute("UPDATE standing SET has_vector = 0 WHERE has_vector", ())?;
        Ok(())
    }

    pub(super) fn drop_vector(&self, seq: Seq) -> Result<()> {
        if self.execute("DELETE FROM vector WHERE seq = ?", [seq])? > 0 {
            self.execute("UPDATE standing SET has_vector = 0 WHERE seq = ?", [seq])?;
        }
        Ok(())
    }

    /// How many live records of all workspaces have no vector of the model `name`.
    pub fn count_without_vector(&self, name: &ModelName) -> Result<u32> {
        if self.value("SELECT EXISTS (SELECT 1 FROM model WHERE name = ?)", [&name.0])? {
            let sql = format!(
                "SELECT count(*) FROM standing INDEXED BY without_vector WHERE {WITHOUT_VECTOR}"
            );
            return self.value(&sql, ());
        }
        self.value(
            "SELECT coalesce(sum(records), 0) FROM tally WHERE status IN ('active', 'closed')",
            (),
        )
    }

    /// The newest come first, so that a fresh record does not wait behind an import.
    pub fn next_without_vector(&self) -> Result<Option<Stored>> {
        let clauses = format!("{WITHOUT_VECTOR} ORDER BY seq DESC LIMIT 1");
        Ok(self.stored("without_vector", &clauses, ())?.pop())
    }

    /// Does nothing if the record has been ended or erased since it was read. With no `components`, it only
    /// stops waiting for a vector.
    pub fn keep_vector(&self, seq: Seq, components: Option<&[i8]>) -> Result<()> {
        let sql = format!("UPDATE standing SET has_vector = 1 WHERE seq = ? AND {WITHOUT_VECTOR}");
        if self.execute(&sql, [seq])? > 0
            && let Some(components) = components
        {
            let bytes: Vec<_> =
                components.iter().map(|component| component.cast_unsigned()).collect();
            self.execute("INSERT INTO vector (seq, components) VALUES (?, ?)", (seq, bytes))?;
        }
        Ok(())
    }

    /// Visits the vectors that were stored after `after`, in that order.
    pub fn each_vector(
        &self,
        after: VectorNumber,
        mut visit: impl FnMut(VectorNumber, Place, Vec<i8>),
    ) -> Result<()> {
        let sql = "SELECT number, place, components FROM vector CROSS JOIN standing USING (seq)
                   WHERE number > ? ORDER BY number";
        self.scan(sql, [after], |row| {
            let bytes: Vec<u8> = row.get(2)?;
            visit(row.get(0)?, row.get(1)?, bytes.into_iter().map(u8::cast_signed).collect());
            Ok(true)
        })
    }

    /// The highest number that a vector has ever had.
    pub fn last_vector(&self) -> Result<VectorNumber> {
        self.value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'vector'", ())
    }

    /// None if the vector has been dropped.
    pub fn entry_of_vector(&self, number: VectorNumber) -> Result<Option<Entry>> {
        let sql = "SELECT entry FROM vector CROSS JOIN standing USING (seq) WHERE number = ?";
        self.first(sql, [number], |row| row.get(0))
    }
}
