## The coordinates of a padded axis that stand for a cell; see Rim in conv/fold/whole.py.

<%def name="declare()">\
typedef GLOBAL_MEM const ga_long *Table;
/* The cell's own coordinate, and the part of the table that has those in the pads. */
typedef struct { index_t own, begin, end; } Copies;

INLINE Copies copies_of(Table table, const Rim rim, const index_t cell)
{
  Copies found = {rim.low + cell, 0, 0};
  if (cell < rim.lead || cell >= rim.tail) {
    table += rim.starts + (cell < rim.lead ? cell : cell - rim.tail + rim.lead);
    found.begin = table[0];
    found.end = table[1];
  }
  return found;
}

/* A loop in which `j` takes each coordinate, the cell's own first. */
#define EACH_COPY(j, table, of) ${'\\'}
  for (index_t j = of.own, j##_at = of.begin; j >= 0; j = j##_at < of.end ? table[j##_at++] : -1)
</%def>
