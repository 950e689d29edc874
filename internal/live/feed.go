package live

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/nodedrift/nodedrift/internal/source"
)

// feed keeps one resource of a Cache up to date, through client-go's reflector and our decoder.
type feed struct {
	resource
	// class is set for a kind of NodeClass, whose path is found by discovery.
	class  schema.GroupKind
	cache  *Cache
	stop   context.CancelFunc
	stream *source.Stream
	// served is where the last list came from.
	served resource

	// The cache's mutex guards the rest.
	table
	// unused is set for a kind of class that no pool has referred to.
	unused bool
	// failure is nil while the table is up to date.
	failure error
	// unwatched says that the failure is a refusal to watch what could be listed.
	unwatched bool
	// watchingSince is zero unless a watch is open. brokenAt is when an open one last broke.
	watchingSince, brokenAt time.Time
}

// ErrListing means that a list is under way.
var ErrListing = errors.New("still reading the cluster")

// pagedLister opts out of streaming lists, which hang on servers whose etcd is too old for them.
type pagedLister struct{ *cache.ListWatch }

func (pagedLister) IsWatchListSemanticsUnSupported() bool { return true }

func (f *feed) run(ctx context.Context) {
	// Failures are told through the Cache, with their way out.
	ctx = logr.NewContext(ctx, logr.Discard())
	lister := pagedLister{&cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}}
	reflector := cache.NewReflectorWithOptions(lister, nil, f, cache.ReflectorOptions{Name: f.name})
	if !f.cache.once {
		reflector.RunWithContext(ctx)
		return
	}
	_ = reflector.ListAndWatchWithContext(ctx) // A failure has been noted, and has ended ctx.
	f.fail(ctx, fmt.Errorf("the server closed the watch of %s at once", f.name), false)
}

func (f *feed) fail(ctx context.Context, err error, unwatched bool) {
	if ctx.Err() != nil {
		return
	}
	f.cache.update(func() { f.interrupt(err, unwatched) })
	if f.cache.once {
		f.stop()
	}
}

func (f *feed) interrupt(err error, unwatched bool) {
	if !f.watchingSince.IsZero() {
		f.brokenAt = time.Now()
	}
	f.failure, f.unwatched, f.watchingSince = err, unwatched, time.Time{}
}

// refused reports a lasting refusal. A server that is starting refuses everything for a moment, so what
// had worked is given time for several more tries.
func (f *feed) refused() bool {
	_, absent := errors.AsType[notServed](f.failure)
	return (absent || refused(f.failure)) && time.Since(f.brokenAt) > 2*time.Minute
}

func (f *feed) list(ctx context.Context, _ metav1.ListOptions) (list runtime.Object, err error) {
	f.cache.update(func() {
		if f.failure == nil {
			f.interrupt(ErrListing, false)
		}
	})
	r := f.resource
	if !f.class.Empty() {
		r, err = f.cache.client.classResource(f.class)
	}
	if err == nil {
		list, err = f.listFrom(ctx, r)
	}
	for other := r.instead; other != nil && apierrors.IsForbidden(err); other = other.instead {
		if list, otherErr := f.listFrom(ctx, *other); otherErr == nil {
			return list, nil
		} else if !refused(otherErr) {
			err = otherErr
		}
	}
	if err != nil {
		f.fail(ctx, err, false)
	}
	return list, err
}

// listFrom decodes a page at a time, and keeps the copy that it has of an unchanged object. A whole
// list, or a second copy of one, would take several times the memory that is needed afterwards.
func (f *feed) listFrom(ctx context.Context, r resource) (runtime.Object, error) {
	client, all := f.cache.client, &internalversion.List{}
	for token := ""; ; {
		request := client.request(r).Param("limit", pageSize)
		if token != "" {
			request.Param("continue", token)
		}
		page, err := f.readPage(ctx, r, request)
		if err != nil {
			return nil, client.explain("list", r, err)
		}
		if page.ResourceVersion == "" {
			return nil, fmt.Errorf("the API server's %s is not a list: check what answers at %s", r.name, client.host)
		}
		f.cache.mutex.RLock()
		for _, object := range page.Objects {
			all.Items = append(all.Items, f.known(object.(Object)))
		}
		f.cache.mutex.RUnlock()
		if token = page.Continue; token == "" {
			f.served, all.ResourceVersion = r, page.ResourceVersion
			return all, nil
		}
	}
}

func (f *feed) readPage(ctx context.Context, r resource, request *rest.Request) (source.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, f.cache.client.timeout)
	defer cancel()
	body, err := request.Stream(ctx)
	if err != nil {
		return source.Page{}, err
	}
	defer func() { _ = body.Close() }()
	return f.stream.Decode("the API server's "+r.name, body)
}

func (f *feed) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	select {
	case <-f.cache.mayWatch:
	case <-ctx.Done():
	}
	client := f.cache.client
	body, err := client.request(f.served).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", opts.ResourceVersion).Param("timeoutSeconds", strconv.FormatInt(*opts.TimeoutSeconds, 10)).Stream(ctx)
	if err != nil {
		f.fail(ctx, client.explain("watch", f.served, err), apierrors.IsForbidden(err))
		return nil, err
	}
	f.cache.update(func() {
		if f.failure, f.unwatched = nil, false; f.watchingSince.IsZero() {
			f.watchingSince = time.Now()
		}
	})
	events := &eventDecoder{body: body, frames: json.NewDecoder(body), stream: f.stream, name: f.served.name}
	events.broke = func(err error) { f.fail(ctx, fmt.Errorf("the watch of %s broke: %w", events.name, err), false) }
	return watch.NewStreamWatcherWithLogger(logr.Discard(), events, apierrors.NewClientErrorReporter(0, "GET", "")), nil
}

// eventDecoder is a [watch.Decoder]. The reflector resumes a watch that was cut, and lists again after any other error.
type eventDecoder struct {
	body   io.Closer
	frames *json.Decoder
	stream *source.Stream
	name   string
	broke  func(error)
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var frame json.RawMessage
	var page source.Page
	err := d.frames.Decode(&frame)
	if err == nil {
		page, err = d.stream.Decode("the API server's "+d.name, bytes.NewReader(frame))
	}
	switch {
	case err != nil:
		if !errors.Is(err, io.EOF) {
			d.broke(err)
		}
		return "", nil, err
	case len(page.Objects) == 0:
		return watch.Bookmark, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: page.ResourceVersion}}, nil
	case page.Deleted:
		return watch.Deleted, page.Objects[0], nil
	}
	return watch.Modified, page.Objects[0], nil
}
