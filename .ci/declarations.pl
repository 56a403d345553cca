# Prints the declarations on these pages of rustdoc's, one to a line, after the name of the page.
# It leaves out what a user's code cannot depend on.

use strict;
use warnings;

local $/;
while (my $html = <>) {
    my $page = $ARGV =~ s{^\./|\.html$}{}gr;
    my $type = $page =~ s/.*\.//r;
    # These come from whichever other crates are in the build.
    $html =~ s/<h2 id="blanket-implementations".*//s;

    while ($html =~ m{<pre class="rust item-decl">.*?</pre>|<h\d class="code-header">.*?</h\d>}gs) {
        local $_ = $&;
        s/<div class="where">/ /g;
        s{<summary.*?</summary>|<[^>]*>}{}gs;
        s/&lt;/</g; s/&gt;/>/g; s/&amp;/&/g; s/&#39;/'/g;
        s/\s+/ /g; s/\( /(/g; s/, \)/)/g; s/[ ,]+$//;
        # Freeze and UnsafeUnpin are unstable, and a type with no Drop still drops its fields.
        next if /\b(Drop|Freeze|UnsafeUnpin) for /;
        # The methods of a trait's implementation follow from the trait.
        next if /^(unsafe )?fn /;
        # Rustdoc spells an item differently when it is inlined from another crate.
        s/\bSelf\b(?!::)/$type/g;
        s/^(pub fn \w+)<(\w+): (.*?)>(\(.*)/$1<$2>$4 where $2: $3/;
        s/(impl ExactSizeIterator)(<(?:[^<>]|(?2))*>)/$1/;
        # The names of parameters, private fields, and the variants of an open enum, which follow singly.
        s/(?<=[( ])(mut )?[a-z_][a-z_0-9]*: //g if /\bfn /;
        s{ ?[({] ?/\* private fields \*/ ?[)}];?}{};
        s/^(#\[non_exhaustive\] ?pub enum [^{]*) \{.*/$1/;
        # An open struct may gain fields, so each is a declaration of its own.
        if (s/^(#\[non_exhaustive\] ?pub struct [^{]*) \{ (.*), \}$/$1/) {
            print "$page: $_\n" for split /, (?=pub )/, $2;
        }
        print "$page: $_\n";
    }
}
