# Switch between the releases on a device. Arguments: DIRECTORY CLAIM ACTION ...
#
#   DIRECTORY/current -> releases/NAME
#   DIRECTORY/releases/NAME/{model.onnx, predict, check, previous ->, environment ->, code ->, ...}
#
# The one step that changes what runs is the rename of the link `current`, which is atomic.
set -eu
KEPT_RELEASES=5

name_of() { target=$(readlink "$1") && echo "${target##*/}"; }

switch_to() {
    # `mv` would move a link into the folder that `current` leads to, unless the link is called
    # `current` already and goes to the folder above. Not every `mv` has -T.
    ln -s "releases/$1" "$claim/current"
    # Small boards lose power often. The files must be on the card before the link is.
    sync
    mv -f "$claim/current" .
    sync
}

prune() {
    kept= release=current count=0
    while [ $count -lt $KEPT_RELEASES ] && [ -d "$release" ]; do
        release=releases/$(name_of "$release")
        kept="$kept $release environments/$(name_of "$release/environment" || :)"
        kept="$kept code/$(name_of "$release/code" || :)"
        release=$release/previous count=$((count + 1))
    done
    # Only names of our own making are ever removed, in case the directory is shared.
    x4='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]' d2='[0-9][0-9]'
    for folder in releases/$d2$d2$d2$d2-$d2$d2$d2-$x4$x4 environments/$x4$x4$x4$x4 code/$x4$x4$x4$x4
    do
        case "$kept " in
        *" $folder "*) ;;
        # Moved away first, so that a half-removed folder is never taken for a whole one.
        *) mv "$folder" "$claim/unused" 2>/dev/null && rm -rf "$claim/unused" || : ;;
        esac
    done
}

cd "$1"
claim=$2 action=$3
shift 3
if [ ! -e "$claim/renewal" ]; then
    echo "This deploy fell silent, and another took its turn. Try again." >&2
    exit 1
fi
case $action in
add) # NAME PREDICT CHECK [ENVIRONMENT CODE]: complete CLAIM/NAME, and make it the current release.
    staged=$claim/$1
    printf '%s\n' "$2" >"$staged/predict"
    printf '%s\n' "$3" >"$staged/check"
    chmod +x "$staged/predict" "$staged/check"
    if [ $# -gt 3 ]; then
        ln -s "$4" "$staged/environment"
        ln -s "$5" "$staged/code"
    fi
    if [ -d current ]; then ln -s "../$(name_of current)" "$staged/previous"; fi
    mkdir -p releases
    mv "$staged" releases
    switch_to "$1"
    prune
    ;;
roll-back) switch_to "$(name_of current/previous)" ;;
esac
